"""Generated stubs of the Open Inference Protocol.

They cannot share a process with tritonclient's or kserve's, so the SDK never imports them.
"""
