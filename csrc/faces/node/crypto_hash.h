/* create_hash and create_hmac. */
#ifndef PNL_CRYPTO_HASH_H
#define PNL_CRYPTO_HASH_H

#include "base/state.h"

int pnl_crypto_hash_setup(PyObject *module, pnl_state *state);

#endif
