"""The steps that jobs share: identity -> descriptors -> encodings -> distances -> training | inference."""
