/* The recording fake: every slot and symbol logs its call and plays a reply. */
#define _GNU_SOURCE
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "recorder.h"

#define CALL 0xca11ca11ca11ca11UL
#define LOCAL 0x10ca110ca110ca11UL
#define SPENT (1UL << 32)

static struct stage stage __attribute__((aligned(64)));
static sigjmp_buf escape;
static volatile int in_c;

struct stage *genverbs_stage(void) { return &stage; }

void *genverbs_callee(word i) { return callees[i].address; }

static void note(word w)
{
	if (stage.nlog == MAX_LOG)
		abort(); /* Go is in a loop that C left. */
	stage.log[stage.nlog++] = w;
}

static int in_arena(word p) { return p - (word)stage.arena < sizeof(stage.arena); }

/* A caller's own variable has different addresses in C and in Go. */
static int is_local(word p) { return !in_arena(p) && p >= 1 << 16 && p < 1UL << 48; }

/* defined keeps the bits of an argument that a callee may rely on. */
static word defined(word w, word size)
{
#if defined(__x86_64__)
	return size < 8 ? (unsigned)w : w; /* clang relies on 32, as gcc's callers allow */
#elif defined(__aarch64__)
	return size < 8 ? w & ((1UL << 8 * size) - 1) : w;
#else
	return w;
#endif
}

static void describe(const struct shape *s, word w, int depth)
{
	if (s->kind == INTEGER || !is_local(w)) {
		note(s->kind == INTEGER ? defined(w, s->size) : w);
		return;
	}
	note(LOCAL);
	const char *p = (const char *)w;
	word size = s->kind == STRING ? strlen(p) + 1 : s->size, link = 0;
	for (word at = 0; at < size && depth < 4; at += 8) {
		word part = 0;
		memcpy(&part, p + at, size - at < 8 ? size - at : 8);
		if (link < s->nlinks && s->links[link].offset == at)
			describe(&shapes[s->links[link++].shape], part, depth + 1);
		else
			note(part);
	}
}

static void write_out(const struct shape *s, word p, word value)
{
	/* Objects in the arena are left alone, as their pointers must stay valid. */
	if (!s->writable || !(is_local(p) && !s->nlinks || in_arena(p) && s->kind == SCALAR))
		return;
	for (word i = 0; i < s->size; i++)
		((char *)p)[i] = value >> i % 8 * 8;
}

word record(word callee, const word *args)
{
	const struct callee *c = &callees[callee];
	note(CALL);
	note(callee);
	for (word i = 0; i < c->nargs; i++)
		describe(&shapes[c->shapes[i]], args[i], 0);
	/* This tells a store before the call from the same one after it. */
	word hash = 0;
	for (word i = 0; i < stage.used / 8; i++)
		hash = (hash ^ hash >> 29 ^ stage.arena[i]) * 0x9e3779b97f4a7c15;
	note(hash);

	int scripted = 0;
	for (struct reply *r = stage.replies; r < stage.replies + stage.nreplies; r++) {
		scripted |= r->callee == (callee | SPENT);
		if (r->callee != callee)
			continue;
		r->callee |= SPENT;
		for (word i = 0; i < c->nargs; i++)
			write_out(&shapes[c->shapes[i]], args[i], r->outs[i]);
		if (r->error)
			errno = r->error;
		return r->result;
	}
	if (in_c && scripted)
		siglongjmp(escape, UNDEFINED);
	return 0;
}

void __assert_fail(const char *text, const char *file, unsigned line, const char *function)
{
	siglongjmp(escape, ASSERTED);
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
	mcontext_t *m = &((ucontext_t *)context)->uc_mcontext;
#if defined(__x86_64__)
	word pc = m->gregs[REG_RIP];
#elif defined(__aarch64__)
	word pc = m->pc;
#elif defined(__powerpc64__)
	word pc = m->gp_regs[32];
#else
	word pc = m->__gregs[REG_PC];
#endif
	int wild = (signal == SIGSEGV || signal == SIGBUS) &&
		   (info->si_code == SI_KERNEL || (word)info->si_addr >= 1 << 16);
	siglongjmp(escape, !pc ? NIL_SLOT : wild ? WILD : UNDEFINED);
}

/* genverbs_run calls one function as a C program would, and survives it. */
word genverbs_run(word (*call)(const word *args))
{
	static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGTRAP};
	enum { N = sizeof(signals) / sizeof(*signals) };
	struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER}, theirs[N];
	volatile word end;

	for (int i = 0; i < N; i++)
		sigaction(signals[i], &ours, &theirs[i]);
	switch (sigsetjmp(escape, 0)) {
	case 0:
		in_c = 1;
		errno = 0;
		stage.result = call(stage.args);
		stage.error = errno;
		end = RETURNED;
		break;
	case NIL_SLOT:
		end = NIL_SLOT;
		break;
	case ASSERTED:
		end = ASSERTED;
		break;
	case WILD:
		end = WILD;
		break;
	default:
		end = UNDEFINED;
	}
	in_c = 0;
	for (int i = 0; i < N; i++)
		sigaction(signals[i], &theirs[i], NULL);
	return end;
}
