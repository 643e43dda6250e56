#include "io/http_head.h"

#include "base/errors.h"

static int refuse(const char *code, const char *format, pnl_http_span text)
{
    PyObject *shown = PyUnicode_DecodeLatin1(text.data, (Py_ssize_t)Py_MIN(text.size, 100), NULL);
    if (shown != NULL)
        pnl_raise(pnl_error_new(PyExc_ValueError, code, format, shown));
    Py_XDECREF(shown);
    return -1;
}

static char *put(char *end, pnl_http_span text)
{
    memcpy(end, text.data, text.size);
    return end + text.size;
}

int pnl_http_head_start(pnl_http_head *head, long status, pnl_http_span reason)
{
    if (status < 100 || status > 999)
        return pnl_raise(pnl_error_new(PyExc_ValueError, "ERR_HTTP_INVALID_STATUS_CODE",
                                       "status_code must be from 100 to 999, not %ld", status));
    if (reason.size == 0)
        reason = pnl_http_status_reason((int)status);
    else if (!pnl_http_is_field_value(reason))
        return refuse("ERR_INVALID_CHAR", "status_message %R has a control character", reason);
    char *end = pnl_buffer_reserve(&head->text, sizeof("HTTP/1.1 200 \r\n") + reason.size);
    if (end == NULL)
        return -1;
    end = put(end, PNL_HTTP_LITERAL("HTTP/1.1 "));
    end += pnl_http_decimal_format(end, (uint64_t)status);
    *end++ = ' ';
    end = put(put(end, reason), PNL_HTTP_LITERAL("\r\n"));
    head->text.size = (size_t)(end - head->text.data);
    head->status = (uint16_t)status;
    return 0;
}

int pnl_http_head_start_request(pnl_http_head *head, pnl_http_span method, pnl_http_span target)
{
    char *end =
        pnl_buffer_reserve(&head->text, method.size + target.size + sizeof("  HTTP/1.1\r\n"));
    if (end == NULL)
        return -1;
    end = put(put(put(end, method), PNL_HTTP_LITERAL(" ")), target);
    head->text.size = (size_t)(put(end, PNL_HTTP_LITERAL(" HTTP/1.1\r\n")) - head->text.data);
    return 0;
}

int pnl_http_field_check(pnl_http_span name, pnl_http_span value)
{
    if (!pnl_http_is_token(name))
        return refuse("ERR_INVALID_HTTP_TOKEN", "the header name %R is not an HTTP token", name);
    if (!pnl_http_is_field_value(value))
        return refuse("ERR_INVALID_CHAR",
                      "the value of the header %R has CR, LF, NUL or another control character",
                      name);
    return 0;
}

int pnl_http_field_write(pnl_buffer *text, pnl_http_span name, pnl_http_span value)
{
    char *end = pnl_buffer_reserve(text, name.size + value.size + 4);
    if (end == NULL)
        return -1;
    end = put(put(end, name), PNL_HTTP_LITERAL(": "));
    text->size = (size_t)(put(put(end, value), PNL_HTTP_LITERAL("\r\n")) - text->data);
    return 0;
}

#define IS(span, literal)                                                                          \
    ((span).size == sizeof(literal) - 1 && pnl_http_name_equals(span, PNL_HTTP_LITERAL(literal)))

static int note_length(pnl_http_head *head, pnl_http_span value)
{
    uint64_t length;
    if (!pnl_http_length_parse(value, &length) || length > INT64_MAX ||
        (head->has_length && length != head->length))
        return refuse("ERR_HTTP_INVALID_HEADER_VALUE", "Content-Length must be one number, not %R",
                      value);
    head->has_length = true;
    head->length = length;
    return 0;
}

int pnl_http_head_add(pnl_http_head *head, pnl_http_span name, pnl_http_span value)
{
    if (pnl_http_field_check(name, value) < 0)
        return -1;
    if (IS(name, "content-length"))
        return note_length(head, value);
    if (IS(name, "transfer-encoding")) {
        head->wants_chunks = true;
        return IS(value, "chunked")
                   ? 0
                   : refuse("ERR_HTTP_INVALID_HEADER_VALUE",
                            "Transfer-Encoding can only be chunked, not %R", value);
    }
    if (IS(name, "connection")) {
        head->wants_close |= pnl_http_list_contains(value, PNL_HTTP_LITERAL("close"));
        if (IS(value, "close") || IS(value, "keep-alive"))
            return 0;
        head->has_connection = true;
    }
    head->wants_chunks |= IS(name, "trailer");
    head->has_date |= IS(name, "date");
    head->has_keep_alive |= IS(name, "keep-alive");
    return pnl_http_field_write(&head->text, name, value);
}

void pnl_http_head_clear(pnl_http_head *head)
{
    pnl_buffer_free(&head->text);
    *head = (pnl_http_head){0};
}
