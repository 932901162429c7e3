"""What every page needs from HTTP: the signed-in user, forms, cookies, links and responses."""
