"""Model work: typed contracts, the trainers, and the app that runs them."""
