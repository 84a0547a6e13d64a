"""A view that stays within a budget, is cheap to cache, and forgets little."""
