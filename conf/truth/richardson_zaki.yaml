law: richardson_zaki
exponent: 4.65
