"""Find what the API server would refuse in an object: bad fields, misspelt keys and invalid names."""
