"""Its optional ties would take pandas along, and through that Dask and torch."""

excludedimports = ["IPython", "dask", "ipywidgets", "keras", "matplotlib", "pandas", "rich"]
