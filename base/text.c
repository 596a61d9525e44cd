#include "base/text.h"

#include <string.h>

#define NOT_UTF8 UINT32_MAX
#define REPLACEMENT_CHARACTER UINT32_C(0xfffd)

/* What stands between a % and its conversion letter. */
struct conversion {
    size_t width;
    size_t precision; /* SIZE_MAX if none is given. */
    bool left;        /* The flag -. */
    bool zeroes;      /* The flag 0. */
    bool prefixed;    /* The flag #. */
    bool wide;        /* The argument has 64 bits. */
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
    size_t first = sizeof digits;

    do {
        digits[--first] = "0123456789abcdef"[value % base];
        value /= base;
    } while (value);

    const size_t count = sizeof digits - first;
    const size_t used = strlen(prefix) + count;
    if (!how->left && !how->zeroes)
        pad(text, ' ', used, how->width);
    text_add_raw(text, prefix, strlen(prefix));
    if (how->zeroes)
        pad(text, '0', used, how->width);
    text_add_raw(text, digits + first, count);
    if (how->left)
        pad(text, ' ', used, how->width);
}

/* The length of the UTF-8 sequence that begins with this byte, or 0 if none of several bytes does. */
static size_t sequence_length(unsigned char lead)
{
    if (lead < 0xc0 || lead > 0xf4)
        return 0;
    if (lead < 0xe0)
        return 2;
    if (lead < 0xf0)
        return 3;
    return 4;
}

/* Decodes one UTF-8 character and returns its length. An invalid byte has length 1 and the code NOT_UTF8. */
static size_t decode(const unsigned char *bytes, size_t available, uint32_t *code)
{
    static const uint32_t least_code_of_length[] = {0, 0, 0x80, 0x800, 0x10000};

    if (bytes[0] < 0x80) {
        *code = bytes[0];
        return 1;
    }
    *code = NOT_UTF8;

    const size_t length = sequence_length(bytes[0]);
    if (length == 0 || length > available)
        return 1;

    uint32_t value = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 1;
        value = value << 6 | (bytes[i] & 0x3fU);
    }

    const bool overlong = value < least_code_of_length[length];
    const bool surrogate = value >= 0xd800 && value <= 0xdfff;
    if (overlong || surrogate || value > 0x10ffff)
        return 1;
    *code = value;
    return length;
}

/* Control characters, and those of Unicode that break a line or change the direction of text. */
static bool is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

static void add_character(struct text *text, const char *bytes, size_t length, uint32_t code)
{
    static const struct conversion plain = {0};
    static const struct conversion two_digits = {.width = 2, .zeroes = true};
    static const struct conversion four_digits = {.width = 4, .zeroes = true};
    const bool unsafe = text->escape != ESCAPE_NONE && (code == NOT_UTF8 || is_control(code));

    if (text->escape == ESCAPE_JSON && (unsafe || code == '"' || code == '\\')) {
        text_add_raw(text, "\\u", 2);
        add_number(text, "", code == NOT_UTF8 ? REPLACEMENT_CHARACTER : code, 16, &four_digits);
    } else if (unsafe) {
        for (size_t i = 0; i < length; i++) {
            text_add_raw(text, "\\x", 2);
            add_number(text, "", (unsigned char)bytes[i], 16, &two_digits);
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

    if (!how->left)
        pad(text, ' ', length, how->width);
    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t step = decode((const unsigned char *)string + at, length - at, &code);
        add_character(text, string + at, step, code);
        at += step;
    }
    if (how->left)
        pad(text, ' ', length, how->width);
}

/* Reads a width or a precision. For a *, that is the next argument. */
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

/* Returns the position of the conversion letter. */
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

/* Returns false for a letter that it does not know. */
static bool convert(struct text *text, char letter, va_list *arguments, const struct conversion *how)
{
    if (letter == 's') {
        add_string(text, va_arg(*arguments, const char *), how);
    } else if (letter == 'd' || letter == 'i') {
        int64_t value = how->wide ? va_arg(*arguments, int64_t) : va_arg(*arguments, int);
        if (value < 0)
            add_number(text, "-", -(uint64_t)value, 10, how);
        else
            add_number(text, "", (uint64_t)value, 10, how);
    } else if (letter == 'u' || letter == 'x') {
        uint64_t value = how->wide ? va_arg(*arguments, uint64_t) : va_arg(*arguments, unsigned);
        const char *prefix = how->prefixed ? "0x" : "";
        const unsigned base = letter == 'x' ? 16 : 10;
        add_number(text, prefix, value, base, how);
    } else if (letter == 'p') {
        add_number(text, "0x", (uintptr_t)va_arg(*arguments, void *), 16, how);
    } else if (letter == 'c') {
        char character = (char)va_arg(*arguments, int);
        text_add_raw(text, &character, 1);
    } else if (letter == '%') {
        text_add_raw(text, "%", 1);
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
        const char letter = *format++;
        if (!convert(text, letter, arguments, &how)) {
            format = mark; /* The arguments after an unknown conversion cannot be found. */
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
