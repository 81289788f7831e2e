"""`ordrec serve`: HTTP over `Live`. Only this package needs FastAPI and uvicorn."""
