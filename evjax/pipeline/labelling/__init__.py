"""The labelling page: the pile as a pool of moments, the answers about them, and the server that shows both."""
