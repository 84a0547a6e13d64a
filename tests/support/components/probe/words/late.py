WORD = "imported inside a function"
