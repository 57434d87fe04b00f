"""One module for each topic of a report; `document.build` finds them."""
