"""The simulated rigs: their devices, and the light that reaches their cameras."""
