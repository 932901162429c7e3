"""Who is calling, and in what role. `least_roles` says what each RPC asks for."""
