/*
 * buffers.h
 *	  Looks at shared buffers without bringing anything into them.
 */
#ifndef BGV_BUFFERS_H
#define BGV_BUFFERS_H

#include "storage/buf.h"

#include "io/chunk.h"

typedef enum BgvBufferState
{
	BGV_BUFFER_ABSENT,
	BGV_BUFFER_CLEAN,
	BGV_BUFFER_DIRTY,		   /* the next checkpoint writes it */
	BGV_BUFFER_DIRTY_UNLOGGED, /* only eviction or shutdown writes it */
	BGV_BUFFER_WRITING,
	BGV_BUFFER_WRITE_FAILED
} BgvBufferState;

extern int bgv_buffer_find(const BgvFork *fork, BlockNumber block);
extern BgvBufferState bgv_buffer_state(const BgvFork *fork, BlockNumber block);
extern BgvBufferState bgv_buffer_await_write(const BgvFork *fork,
											 BlockNumber block);
extern BgvBufferState bgv_buffer_pinned_state(Buffer buffer);
extern Buffer bgv_buffer_pin(const BgvFork *fork, BlockNumber block);
extern BgvBufferState bgv_buffer_copy(const BgvFork *fork, BlockNumber block,
									  char *page);
extern BgvPageState bgv_current_page(const BgvFork *fork, BlockNumber block,
									 char *page);
extern bool bgv_buffer_peek_tag(int buffer_id, BgvFork *fork,
								BlockNumber *block);
extern const char *bgv_buffer_peek_page(int buffer_id, const BgvFork *fork,
										BlockNumber block);

#endif
