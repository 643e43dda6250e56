/* What parsing can come to, and how each refusal is reported. */
#ifndef PNL_PROTO_HTTP_RESULT_H
#define PNL_PROTO_HTTP_RESULT_H

typedef enum {
    PNL_HTTP_OK,
    PNL_HTTP_INCOMPLETE,
    /* The rest are errors. The next message cannot be found after one, so the connection ends. */
    PNL_HTTP_BAD_METHOD,
    PNL_HTTP_BAD_TARGET,
    PNL_HTTP_BAD_TARGET_FORM,
    PNL_HTTP_TARGET_TOO_LONG,
    PNL_HTTP_BAD_VERSION,
    PNL_HTTP_UNSUPPORTED_VERSION,
    PNL_HTTP_BAD_STATUS,
    PNL_HTTP_BAD_REASON,
    PNL_HTTP_BARE_CR,
    PNL_HTTP_BARE_LF,
    PNL_HTTP_BAD_FIELD_NAME,
    PNL_HTTP_SPACE_BEFORE_COLON,
    PNL_HTTP_FOLDED_FIELD,
    PNL_HTTP_BAD_FIELD_VALUE,
    PNL_HTTP_HEAD_TOO_LARGE,
    PNL_HTTP_MISSING_HOST,
    PNL_HTTP_REPEATED_HOST,
    PNL_HTTP_BAD_HOST,
    PNL_HTTP_BAD_LENGTH,
    PNL_HTTP_REPEATED_LENGTH,
    PNL_HTTP_LENGTH_WITH_CODING,
    PNL_HTTP_CODING_ON_1_0,
    PNL_HTTP_CHUNKED_NOT_LAST,
    PNL_HTTP_REPEATED_CHUNKED,
    PNL_HTTP_UNSUPPORTED_CODING,
    PNL_HTTP_CONNECT_WITH_BODY,
    PNL_HTTP_BAD_CHUNK_SIZE,
    PNL_HTTP_CHUNK_SIZE_OVERFLOW,
    PNL_HTTP_BAD_CHUNK_EXTENSION,
    PNL_HTTP_CHUNK_EXTENSIONS_TOO_LARGE,
    PNL_HTTP_BAD_CHUNK_END,
    PNL_HTTP_TRAILERS_TOO_LARGE,
    PNL_HTTP_RESULT_COUNT
} pnl_http_result;

typedef struct {
    int status;          /* what a server answers with */
    const char *code;    /* in llhttp's vocabulary, which Node programs test for */
    const char *message; /* names the cause */
} pnl_http_error;

/* Indexed by result. The rows of PNL_HTTP_OK and PNL_HTTP_INCOMPLETE are zero. */
extern const pnl_http_error pnl_http_errors[PNL_HTTP_RESULT_COUNT];

#endif
