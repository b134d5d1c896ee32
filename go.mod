module example.com/laneres

go 1.25
