version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # Google's API guidelines return the resource itself from Get and Create.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
