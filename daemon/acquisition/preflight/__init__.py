"""What is checked and estimated before any light is used."""
