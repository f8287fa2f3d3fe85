name: esmda
