"""What the service does, whichever face asked.

Methods are coroutines that never block the event loop, and raise the errors of `backprop.errors`.
"""
