"""How a call reaches the server: address and credentials, transport, deadlines, retries and errors.

The SDK writes each operation once, as a coroutine over a Link. The blocking transport never suspends, so
Client runs the same coroutines as AsyncClient with no event loop. No gRPC error leaves this package.
"""
