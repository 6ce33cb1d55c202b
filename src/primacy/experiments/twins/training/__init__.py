"""Training a twin, and measuring it directly. Only this part of `twins` imports torch."""
