/*
 * reader.h
 *	  Reads the WAL, record by record.
 */
#ifndef BGV_WAL_READER_H
#define BGV_WAL_READER_H

#include "access/xlogreader.h"

#include "io/chunk.h"
#include "text.h"
#include "wal/walfiles.h"

typedef enum BgvWalStep
{
	BGV_WAL_RECORD, /* it is in "decoder", and its CRC is right */
	BGV_WAL_MOVED,	/* over a page on which no record begins */
	BGV_WAL_END,	/* for now; "position" is unchanged */
	BGV_WAL_FAULT	/* likewise */
} BgvWalStep;

/* What stopped a read.  It may yet be a race, or WAL that nobody needs. */
typedef struct BgvWalFault
{
	XLogRecPtr lsn;
	bool is_gone; /* the segment has no file */
	char reason[BGV_SENTENCE_SIZE];
} BgvWalFault;

/* Consecutive pages of one segment. */
typedef struct BgvWalWindow
{
	XLogRecPtr start;
	XLogRecPtr end; /* no later than the limit when they were read */
	BgvChunk chunk;
} BgvWalWindow;

typedef struct BgvWalReader
{
	XLogReaderState *decoder;
	BgvWalLimit limit; /* the caller may move it on at any time */
	bool may_use_recycled;
	XLogRecPtr position;
	int pages_read; /* the caller pays for them, and resets this */
	BgvWalFault fault;
	bool was_interrupted; /* the last BGV_WAL_END was not the limit */
	bool is_seeking;	  /* "position" is a page, and may be inside a record */

	/* The rest is private. */
	uint32 remainder; /* of the record that is being stepped over, if known */
	bool must_begin;
	BgvWalStep refusal;
	XLogRecPtr last_page; /* that the decoder got */
	XLogRecPtr oversized_at;
	XLogSegNo recycled_segno;
	BgvWalWindow window;
	BgvWalWindow first_page; /* the decoder asks for it again and again */
} BgvWalReader;

extern BgvWalReader *bgv_wal_reader_create(void);
extern void bgv_wal_start_at_record(BgvWalReader *reader, XLogRecPtr lsn);
extern void bgv_wal_start_at_page(BgvWalReader *reader, XLogRecPtr lsn);
extern void bgv_wal_forget_pages(BgvWalReader *reader);
extern BgvWalStep bgv_wal_read(BgvWalReader *reader);

#endif
