"""How a user asks for work. Each default is written once."""
