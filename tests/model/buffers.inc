/* The store buffers and views of memory.pml, in C. `now` is the verifier's state. */
#define PLACE_OF(word) ((word) >> 4 & 15)
#define VALUE_OF(word) ((word) & 15)
#define IS_RELEASE(word) ((word) >> 8)

static void show_store(struct Core *core, int word)
{
    if (core->reads >> PLACE_OF(word) & 1)
        core->view[PLACE_OF(word)] = VALUE_OF(word);
}

static void buffer_store(void)
{
    struct Core *core = &now.core[thread_];
    const int place = PLACE_OF(argument_);

    if (core->length == sizeof core->buffer / sizeof *core->buffer ||
        (now.buffered[place] && now.writer[place] != thread_))
        abort(); /* the buffer is full, or the place has two writers */
    core->buffer[core->length++] = argument_;
    now.buffered[place]++;
    now.writer[place] = thread_;
    show_store(core, argument_);
}

static void make_pending(struct Core *core, int index)
{
    const int place = PLACE_OF(core->buffer[index]);

    now.memory[place] = VALUE_OF(core->buffer[index]);
    if (--now.buffered[place] == 0)
        now.writer[place] = 0;
    for (core->length--; index < core->length; index++)
        core->buffer[index] = core->buffer[index + 1];
    core->buffer[index] = 0;
}

/* The oldest store to a place, and if that is a release then all before it. */
static void publish_oldest(void)
{
    struct Core *core = &now.core[now.writer[argument_]];
    int index = 0;

    while (PLACE_OF(core->buffer[index]) != argument_)
        index++;
    for (; index && IS_RELEASE(core->buffer[index]); index--)
        make_pending(core, 0);
    make_pending(core, index);
}

static void drain_buffer(void)
{
    while (now.core[thread_].length)
        make_pending(&now.core[thread_], 0);
}

/* A thread always sees its own stores. */
static void refresh_view(void)
{
    struct Core *core = &now.core[thread_];

    for (int place = 0; place < sizeof core->view; place++) {
        if (!(core->reads >> place & 1))
            core->view[place] = 0;
        else if (argument_ >> place & 1)
            core->view[place] = now.memory[place];
    }
    for (int index = 0; index < core->length; index++)
        show_store(core, core->buffer[index]);
}

static void fence_all(void)
{
    const int threads = sizeof now.core / sizeof *now.core;

    for (thread_ = 0; thread_ < threads; thread_++)
        drain_buffer();
    for (thread_ = 0, argument_ = -1; thread_ < threads; thread_++)
        refresh_view();
}
