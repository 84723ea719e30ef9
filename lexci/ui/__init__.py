"""`lexci ui`: a web server and its page, for the person at the bench."""
