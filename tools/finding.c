#include "tools/finding.h"

#include "base/text.h"
#include "tools/command.h"

enum { WIDTH = 100 };

static const struct {
    const char *word;
    enum style style;
} verdicts[] = {
    [VERDICT_OK] = {"ok", STYLE_GOOD},
    [VERDICT_NOTE] = {"note", STYLE_PLAIN},
    [VERDICT_WARN] = {"warn", STYLE_WARNING},
    [VERDICT_FAIL] = {"FAIL", STYLE_BAD},
};

static unsigned counts[VERDICT_FAIL + 1];

void finding(enum verdict verdict, const char *topic, const char *remedy, const char *format, ...)
{
    char line[1024];
    struct text text = text_over(line, sizeof line, ESCAPE_NONE);
    va_list arguments;
    va_start(arguments, format);
    text_add_list(&text, format, &arguments);
    va_end(arguments);

    counts[verdict]++;
    set_style(verdicts[verdict].style);
    say("%-5s", verdicts[verdict].word);
    set_style(STYLE_PLAIN);
    say(" %-12s %s\n", topic, line);
    if (remedy)
        say_wrapped("                   ", remedy, WIDTH);
}

unsigned findings_with(enum verdict verdict)
{
    return counts[verdict];
}
