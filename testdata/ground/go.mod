module example.com/laneres/testdata/ground

go 1.25

require example.com/laneres v0.0.0

replace example.com/laneres => ../..
