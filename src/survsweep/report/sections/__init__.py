"""One module and one template for each section of the report. `report.section.get_sections` finds them."""
