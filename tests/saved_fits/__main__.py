from popdyn.results.storage import VERSION
from saved_fits import FITS, FOLDER

folder = FOLDER / f"version{VERSION}"
folder.mkdir(exist_ok=True)
for name, make in FITS.items():
    make().save(folder / f"{name}.popdyn")
    print(folder / f"{name}.popdyn")
