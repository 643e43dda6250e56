/* What a frame carries: bytes, or a str of ASCII. Either is written from where it lies, and read
   into the object that the receiver keeps. */
#ifndef PNL_CHANNEL_PAYLOAD_H
#define PNL_CHANNEL_PAYLOAD_H

#include "base/buffer.h"
#include "base/state.h"
#include "proto/channel_frame.h"

int pnl_channel_payload_setup(PyObject *module, pnl_state *state);

/* Writes the head of a frame for `payload`, or raises if no frame can carry that. */
int pnl_payload_write_head(char *head, PyObject *payload, bool is_internal);

/* An object for the frame's payload to be read into. */
PyObject *pnl_payload_new(const pnl_frame_head *head);

/* Once it is filled, and before Python sees it: a str that is not ASCII would be corrupt. */
bool pnl_payload_is_sound(PyObject *payload);

#endif
