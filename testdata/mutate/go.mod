module example.com/laneres/testdata/mutate

go 1.25
