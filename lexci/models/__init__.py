"""Models of a plant, fitted to its recorded signals. They need NumPy alone."""
