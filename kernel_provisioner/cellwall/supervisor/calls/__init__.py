"""The handlers of `model/control_calls.py`. Each is a method whose argument `asked` has its call's type."""
