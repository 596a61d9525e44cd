#include "shim/text.h"

#include <string.h>

#define NOT_UTF8 UINT32_MAX

struct conversion {
    size_t width, precision;
    bool left, zeroes, prefixed, wide;
};

struct text text_over(char *buffer, size_t size, enum escape escape)
{
    buffer[0] = '\0';
    return (struct text){.data = buffer, .size = size, .escape = escape};
}

void text_add_raw(struct text *text, const char *bytes, size_t length)
{
    size_t room = text->size - 1 - text->length;
    if (length > room) {
        length = room;
        text->overflowed = true;
    }
    memcpy(text->data + text->length, bytes, length);
    text->length += length;
    text->data[text->length] = '\0';
}

void text_copy(char *buffer, size_t size, const char *string)
{
    struct text text = text_over(buffer, size, ESCAPE_NONE);
    text_add_raw(&text, string, strlen(string));
}

static void pad(struct text *text, char with, size_t used, size_t width)
{
    for (; used < width && !text->overflowed; used++)
        text_add_raw(text, &with, 1);
}

static void add_number(struct text *text, const char *prefix, uint64_t value, unsigned base,
                       const struct conversion *how)
{
    char digits[20];
    size_t count = 0;
    do
        digits[sizeof digits - ++count] = "0123456789abcdef"[value % base];
    while (value /= base);

    size_t used = strlen(prefix) + count;
    pad(text, ' ', used, how->left || how->zeroes ? 0 : how->width);
    text_add_raw(text, prefix, strlen(prefix));
    pad(text, '0', used, how->zeroes ? how->width : 0);
    text_add_raw(text, digits + sizeof digits - count, count);
    pad(text, ' ', used, how->left ? how->width : 0);
}

/* Returns the character's length. A byte that starts no valid character is one of NOT_UTF8. */
static size_t decode(const unsigned char *bytes, size_t left, uint32_t *code)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = bytes[0] < 0x80 ? bytes[0] : NOT_UTF8;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
        return 1;

    size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (i >= left || (bytes[i] & 0xc0) != 0x80)
            return 1;
        value = value << 6 | (bytes[i] & 0x3fU);
    }
    if (value < least[length] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 1;
    *code = value;
    return length;
}

/* Controls, and the characters that break a line or turn it around. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void add_character(struct text *text, const char *bytes, size_t length, uint32_t code)
{
    static const struct conversion plain, two = {.width = 2, .zeroes = true},
                                          four = {.width = 4, .zeroes = true};
    bool unsafe = text->escape != ESCAPE_NONE && (code == NOT_UTF8 || is_control(code));

    if (text->escape == ESCAPE_JSON && (unsafe || code == '"' || code == '\\')) {
        text_add_raw(text, "\\u", 2);
        add_number(text, "", code == NOT_UTF8 ? 0xfffd : code, 16, &four);
    } else if (unsafe) {
        for (size_t i = 0; i < length; i++) {
            text_add_raw(text, "\\x", 2);
            add_number(text, "", (unsigned char)bytes[i], 16, &two);
        }
    } else if (text->escape == ESCAPE_HTML && code < 0x80 && strchr("<>&\"'", (int)code)) {
        add_number(text, "&#", code, 10, &plain);
        text_add_raw(text, ";", 1);
    } else {
        text_add_raw(text, bytes, length);
    }
}

static void add_string(struct text *text, const char *string, const struct conversion *how)
{
    if (!string)
        string = "(null)";
    size_t length = how->precision == SIZE_MAX ? strlen(string) : strnlen(string, how->precision);

    pad(text, ' ', length, how->left ? 0 : how->width);
    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t step = decode((const unsigned char *)string + at, length - at, &code);
        add_character(text, string + at, step, code);
        at += step;
    }
    pad(text, ' ', length, how->left ? how->width : 0);
}

static size_t read_amount(const char **format, va_list *arguments)
{
    if (**format == '*') {
        int given = va_arg(*arguments, int);
        ++*format;
        return given < 0 ? 0 : (size_t)given;
    }
    size_t amount = 0;
    for (; **format >= '0' && **format <= '9'; ++*format)
        amount = amount * 10 + (size_t)(**format - '0');
    return amount;
}

static const char *read_conversion(const char *format, va_list *arguments, struct conversion *how)
{
    *how = (struct conversion){.precision = SIZE_MAX};
    for (; *format == '-' || *format == '0' || *format == '#'; format++) {
        how->left |= *format == '-';
        how->zeroes |= *format == '0';
        how->prefixed |= *format == '#';
    }
    how->width = read_amount(&format, arguments);
    if (*format == '.') {
        format++;
        how->precision = read_amount(&format, arguments);
    }
    for (; *format == 'l' || *format == 'z'; format++)
        how->wide = true;
    return format;
}

static bool convert(struct text *text, char letter, va_list *arguments, const struct conversion *how)
{
    if (letter == 's') {
        add_string(text, va_arg(*arguments, const char *), how);
    } else if (letter == 'd' || letter == 'i') {
        int64_t value = how->wide ? va_arg(*arguments, int64_t) : va_arg(*arguments, int);
        add_number(text, value < 0 ? "-" : "", value < 0 ? -(uint64_t)value : (uint64_t)value, 10, how);
    } else if (letter == 'u' || letter == 'x') {
        uint64_t value = how->wide ? va_arg(*arguments, uint64_t) : va_arg(*arguments, unsigned);
        add_number(text, how->prefixed ? "0x" : "", value, letter == 'x' ? 16 : 10, how);
    } else if (letter == 'p') {
        add_number(text, "0x", (uintptr_t)va_arg(*arguments, void *), 16, how);
    } else if (letter == 'c' || letter == '%') {
        char character = (char)(letter == '%' ? '%' : va_arg(*arguments, int));
        text_add_raw(text, &character, 1);
    } else {
        return false;
    }
    return true;
}

void text_add_list(struct text *text, const char *format, va_list *arguments)
{
    for (const char *mark; (mark = strchr(format, '%'));) {
        struct conversion how;
        text_add_raw(text, format, (size_t)(mark - format));
        format = read_conversion(mark + 1, arguments, &how);
        if (!convert(text, *format++, arguments, &how)) {
            format = mark; /* the arguments after an unknown conversion cannot be found */
            break;
        }
    }
    text_add_raw(text, format, strlen(format));
}

void text_add(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    text_add_list(text, format, &arguments);
    va_end(arguments);
}
