from hpsvm.search.grid import grid as auto
