#include "proto/http_message.h"

/* RFC 9110 8.6 lets a recipient refuse a repeat even when the values agree. */
pnl_http_result pnl_http_message_note_length(pnl_http_message *message, pnl_http_span value)
{
    if (message->has_length)
        return PNL_HTTP_REPEATED_LENGTH;
    message->has_length = true;
    return pnl_http_length_parse(value, &message->content_length) ? PNL_HTTP_OK
                                                                  : PNL_HTTP_BAD_LENGTH;
}

/* RFC 9112 6.1. Several lines make one list (RFC 9110 5.3). */
pnl_http_result pnl_http_message_note_codings(pnl_http_message *message, pnl_http_span value)
{
    pnl_http_span coding;
    message->has_transfer_encoding = true;
    while (pnl_http_list_next(&value, &coding)) {
        bool chunked = pnl_http_name_equals(coding, PNL_HTTP_LITERAL("chunked"));
        if (chunked && message->has_chunked)
            return PNL_HTTP_REPEATED_CHUNKED;
        message->has_chunked |= chunked;
        message->has_other_coding |= !chunked;
        message->chunked_is_last = chunked;
    }
    return PNL_HTTP_OK;
}

/* RFC 9110 7.6.1 */
void pnl_http_message_note_connection(pnl_http_message *message, pnl_http_span value)
{
    pnl_http_span option;
    while (pnl_http_list_next(&value, &option)) {
        if (pnl_http_name_equals(option, PNL_HTTP_LITERAL("keep-alive")))
            message->connection_keep_alive = true;
        else if (pnl_http_name_equals(option, PNL_HTTP_LITERAL("close")))
            message->connection_close = true;
        else if (pnl_http_name_equals(option, PNL_HTTP_LITERAL("upgrade")))
            message->connection_upgrade = true;
    }
}

/* RFC 9112 6.1 and 6.3 */
pnl_http_result pnl_http_message_check_chunked(const pnl_http_message *message, int minor_version)
{
    if (minor_version == 0)
        return PNL_HTTP_CODING_ON_1_0;
    if (message->has_length)
        return PNL_HTTP_LENGTH_WITH_CODING;
    if (!message->chunked_is_last)
        return PNL_HTTP_CHUNKED_NOT_LAST;
    return message->has_other_coding ? PNL_HTTP_UNSUPPORTED_CODING : PNL_HTTP_OK;
}
