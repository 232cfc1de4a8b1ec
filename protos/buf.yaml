version: v2
lint:
  use:
    - STANDARD
    - COMMENTS
  except:
    # Google's API guidelines return the resource itself from Get and Create.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
  ignore_only:
    # The Open Inference Protocol fixes its package's name.
    PACKAGE_VERSION_SUFFIX:
      - inference
