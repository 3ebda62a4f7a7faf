exports_files([
    "isolate.py",
    "relocate.py",
])
