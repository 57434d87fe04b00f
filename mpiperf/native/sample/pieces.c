/* Under the MPI profiler's tokens: the piece of work in which each of the main thread's samples fell.

   A piece's tally is known only once it ends. So a sample asks for it, and a later one finds the answer. */
#include "sampler.h"

#define MAX_PIECE_SAMPLES (1 << 16) /* minutes' worth */
#define ASKED (-1)

extern volatile int mpiperf_counted_level __attribute__((weak, visibility("default")));
extern volatile int64_t mpiperf_sampled_tally __attribute__((weak, visibility("default")));

static struct { int64_t tally, ns; int node; } piece_samples[MAX_PIECE_SAMPLES];
static int piece_samples_taken, piece_samples_answered;

static void take_answer(void)
{
    while (piece_samples_answered < piece_samples_taken && mpiperf_sampled_tally != ASKED)
        piece_samples[piece_samples_answered++].tally = mpiperf_sampled_tally;
}

static void charge_piece(int node, int64_t ns)
{
    if (!&mpiperf_counted_level || mpiperf_counted_level < 0 || piece_samples_taken == MAX_PIECE_SAMPLES) return;
    take_answer();
    piece_samples[piece_samples_taken].node = node, piece_samples[piece_samples_taken++].ns = ns;
    mpiperf_sampled_tally = ASKED;
}

static void put_pieces(Json *json)
{
    take_answer();
    put(json, "\"pieces\":[");
    for (int at = 0; at < piece_samples_answered; at++)
        put_number(json, piece_samples[at].node), put_number(json, piece_samples[at].tally), put_number(json, piece_samples[at].ns);
    put_closing(json, "],");
}
