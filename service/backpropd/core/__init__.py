"""What the service does, whichever transport asked.

Each operation is a coroutine that takes the call's `RequestContext` first. It never blocks the event loop,
and raises the errors of `backprop.errors`. Every prediction leaves through `exit.AnswerExit`.
"""
