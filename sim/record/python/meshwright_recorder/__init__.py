"""What runs in the user's interpreter, beside their PyTorch. It observes and forwards.

The hub that matches collectives, the rules and the cost are C++, in the folder above.
"""
