"""What an agent is given, and the code that enforces it. It ships with the client too, so it imports no Django."""
