"""Pure: a result -> text for one medium. Reports format figures and never compute them."""
