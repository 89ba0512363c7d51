"""`checkrein eval`: cases -> commits -> reviews -> scores -> report."""
