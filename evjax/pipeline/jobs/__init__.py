"""One file for each command. A job holds no algorithm, and imports no other job."""
