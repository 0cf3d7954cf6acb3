# A directory of tables, or one table: dataset=folder dataset.path=DIR
source: folder
path: null
