/*
 * reader.c
 *	  Feeds the server's XLogReader from the medium.  Runs in the sweeper.
 *
 * No file stays open between reads, and nothing keeps a checkpoint from
 * removing a segment that has yet to be read.
 */
#include "postgres.h"

#include <unistd.h>

#include "utils/memutils.h"

#include "io/reissue.h"
#include "wal/reader.h"

/* Windows are made of both sizes of page. */
#define UNIT ((XLogRecPtr) Max(BLCKSZ, XLOG_BLCKSZ))
#define WINDOW_BYTES ((XLogRecPtr) BGV_CHUNK_PAGES * BLCKSZ)

/* A commit that arrives during a read of the last segment may wait for it. */
#define LAST_SEGMENT_BYTES (WINDOW_BYTES / 8)

/* The decoder holds a record twice, and a logical message can be a gigabyte. */
#define LARGEST_RECORD ((uint32) 8 * 1024 * 1024)

static void *
refuse(BgvWalReader *reader, XLogRecPtr lsn, const char *reason)
{
	reader->refusal = BGV_WAL_FAULT;
	reader->fault.lsn = lsn;

	/* What is wrong with a recycled file is that it is in use again. */
	reader->fault.is_gone = reader->recycled_segno == bgv_wal_segment_of(lsn);
	BGV_COPY_TEXT(reader->fault.reason, reason);
	return NULL;
}

/*
 * A write can wait for a direct read of its file, and here that write would be
 * a commit.  So the segment that is being written comes from the OS cache.
 */
static void
read_chunk(BgvChunk *chunk, bool is_last_segment)
{
	static BgvRequest request;
	int fd = -1;

	if (bgv_settings.read_mode == BGV_READ_DIRECT && bgv_async_is_available())
		fd = bgv_chunk_open(chunk, BGV_READ_DIRECT);
	if (fd < 0 || (is_last_segment && bgv_file_has_writer(chunk, fd)))
		bgv_chunk_read_part(chunk, 0, chunk->count, BGV_READ_CACHED);
	else
	{
		bgv_async_queue(&request, fd, chunk, 0, chunk->count);
		bgv_async_submit();
		bgv_async_await(&request);
		bgv_finish_read(chunk, fd, &request);
	}
	if (fd >= 0)
		close(fd);
}

static bool
is_missing(const char *path)
{
	return access(path, F_OK) != 0 && errno == ENOENT;
}

static bool
find_file(BgvWalReader *reader, XLogSegNo segno, char *path)
{
	bgv_wal_path(segno, reader->limit.timeline, path);
	if (!is_missing(path))
		return true;
	reader->recycled_segno = segno;
	return reader->may_use_recycled &&
		   bgv_wal_find_recycled(segno, reader->limit, path);
}

static bool
fill(BgvWalReader *reader, BgvWalWindow *window, XLogRecPtr page,
	 XLogRecPtr bytes)
{
	XLogSegNo segno = bgv_wal_segment_of(page);
	XLogRecPtr segment_end = bgv_wal_segment_start(segno + 1);
	bool is_last_segment = segment_end > reader->limit.lsn;
	char path[BGV_PATH_SIZE];
	XLogRecPtr start = page - page % UNIT;
	XLogRecPtr end =
		start + (is_last_segment ? Min(bytes, LAST_SEGMENT_BYTES) : bytes);

	end = Min(Min(end, segment_end), reader->limit.lsn);
	window->start = window->end = InvalidXLogRecPtr;
	if (!find_file(reader, segno, path))
		return false;
	bgv_chunk_init(&window->chunk, &(BgvFork){0},
				   XLogSegmentOffset(start, wal_segment_size) / BLCKSZ,
				   (int) ((end - start + UNIT - 1) / UNIT * (UNIT / BLCKSZ)),
				   window->chunk.pages);
	strlcpy(window->chunk.path, path, BGV_PATH_SIZE);
	read_chunk(&window->chunk, is_last_segment);
	reader->pages_read += window->chunk.count + 1;

	/* A checkpoint may have renamed the file since it was found. */
	if (window->chunk.states[0] == BGV_PAGE_ABSENT && is_missing(path))
		return false;
	window->start = start;
	window->end = end;
	return true;
}

static bool
holds(const BgvWalWindow *window, XLogRecPtr page, int length)
{
	return page >= window->start && page + length <= window->end;
}

/* Returns NULL, and sets reader->refusal, unless the page could be read. */
static const XLogPageHeaderData *
page_in(BgvWalReader *reader, const BgvWalWindow *window, XLogRecPtr page)
{
	size_t offset = page - window->start;
	const XLogPageHeaderData *header = (void *) (window->chunk.pages + offset);

	for (size_t i = offset / BLCKSZ; i * BLCKSZ < offset + XLOG_BLCKSZ; i++)
	{
		BgvPageState state = window->chunk.states[i];

		if (state == BGV_PAGE_ABSENT)
			return refuse(reader, page, "the file is too short");
		if (state == BGV_PAGE_UNREADABLE)
			return refuse(reader, page,
						  window->chunk.error != 0
							  ? strerror(window->chunk.error)
							  : "the read ended early, inside the file");
		if (state == BGV_PAGE_UNREAD)
		{
			bgv_wal_forget_pages(reader);
			reader->refusal = BGV_WAL_END;
			reader->was_interrupted = true;
			return NULL;
		}
	}

	/* The decoder would blame the record, which may be in another segment. */
	if (header->xlp_magic != XLOG_PAGE_MAGIC)
		return refuse(reader, page, "the page has no valid header");
	if (header->xlp_pageaddr != page)
		return refuse(reader, page, "the page is one of another position");
	return header;
}

/* Has at least "length" bytes of the page read.  Returns how many are valid. */
static const XLogPageHeaderData *
get_page(BgvWalReader *reader, XLogRecPtr page, int length, int *valid)
{
	BgvWalWindow *window = &reader->window;

	/* A copy from the OS cache is fastest if it stays in the CPU's. */
	XLogRecPtr bytes = bgv_settings.read_mode == BGV_READ_CACHED
						   ? WINDOW_BYTES / 4
						   : WINDOW_BYTES;

	if (page + length > reader->limit.lsn)
	{
		reader->refusal = BGV_WAL_END;
		return NULL;
	}
	if (!holds(window, page, length) &&
		page < bgv_wal_page_start(reader->position))
	{
		window = &reader->first_page;
		bytes = UNIT;
	}
	if (!holds(window, page, length) && !fill(reader, window, page, bytes))
		return refuse(reader, page, "the file is missing");
	*valid = (int) Min(window->end - page, XLOG_BLCKSZ);
	return page_in(reader, window, page);
}

static bool
continues_record(const XLogPageHeaderData *header)
{
	return (header->xlp_info & XLP_FIRST_IS_CONTRECORD) != 0;
}

static int
read_page(XLogReaderState *decoder, XLogRecPtr page, int length,
		  XLogRecPtr record, char *buffer)
{
	BgvWalReader *reader = decoder->private_data;
	int valid;
	const XLogPageHeaderData *header;

	/* The decoder takes a page that is only a header for a fault. */
	header = get_page(reader, page, Max(length, (int) SizeOfXLogShortPHD + 1),
					  &valid);
	if (header == NULL)
		return -1;
	if (page > reader->position && continues_record(header) &&
		header->xlp_rem_len > LARGEST_RECORD)
	{
		reader->refusal = BGV_WAL_MOVED;
		reader->oversized_at = page;
		return -1;
	}
	reader->last_page = page;
	memcpy(buffer, header, valid);
	return valid;
}

/* A reader lasts as long as its process. */
BgvWalReader *
bgv_wal_reader_create(void)
{
	MemoryContext callers_memory = MemoryContextSwitchTo(TopMemoryContext);
	BgvWalReader *reader = palloc0(sizeof(BgvWalReader));

	reader->window.chunk.pages = bgv_chunk_buffer(BGV_CHUNK_PAGES);
	reader->first_page.chunk.pages = bgv_chunk_buffer(UNIT / BLCKSZ);
	reader->decoder = XLogReaderAllocate(
		wal_segment_size, NULL, XL_ROUTINE(.page_read = read_page), reader);
	if (reader->decoder == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	reader->decoder->system_identifier = GetSystemIdentifier();
	MemoryContextSwitchTo(callers_memory);
	return reader;
}

/* "lsn" is where a record begins, or where one ends. */
void
bgv_wal_start_at_record(BgvWalReader *reader, XLogRecPtr lsn)
{
	reader->position = lsn;
	reader->is_seeking = false;
	reader->must_begin = true;
}

/* The page must not be of the padding that follows a segment switch. */
void
bgv_wal_start_at_page(BgvWalReader *reader, XLogRecPtr lsn)
{
	bgv_wal_start_at_record(reader, lsn);
	reader->is_seeking = true;
	reader->remainder = 0;
}

/* Whatever is read next comes from the files again. */
void
bgv_wal_forget_pages(BgvWalReader *reader)
{
	reader->window.end = reader->first_page.end = InvalidXLogRecPtr;
	reader->recycled_segno = 0;
	reader->must_begin = true;
}

/* Steps over the part of a record that the page at "position" begins with. */
static BgvWalStep
seek(BgvWalReader *reader)
{
	XLogRecPtr page = reader->position;
	int valid;
	const XLogPageHeaderData *header =
		get_page(reader, page, SizeOfXLogLongPHD, &valid);
	uint32 rest;
	uint32 room;

	if (header == NULL)
		return reader->refusal;
	rest = continues_record(header) ? header->xlp_rem_len : 0;
	room = XLOG_BLCKSZ - XLogPageHeaderSize(header);

	/* A crash can leave a record unfinished; the next page then says so. */
	if (reader->remainder != 0 && rest != reader->remainder &&
		!(header->xlp_info & XLP_FIRST_IS_OVERWRITE_CONTRECORD))
	{
		refuse(reader, page, "the page does not continue the record before it");
		return BGV_WAL_FAULT;
	}
	if (rest > room)
	{
		reader->position += XLOG_BLCKSZ;
		reader->remainder = rest - room;
	}
	else
		bgv_wal_start_at_record(reader,
								page + XLOG_BLCKSZ - room + MAXALIGN(rest));
	return BGV_WAL_MOVED;
}

/* Where the record at "position" begins: one may end just at a page's end. */
static XLogRecPtr
record_start(const BgvWalReader *reader)
{
	XLogRecPtr lsn = reader->position;

	if (XLogSegmentOffset(lsn, wal_segment_size) == 0)
		return lsn + SizeOfXLogLongPHD;
	return lsn % XLOG_BLCKSZ == 0 ? lsn + SizeOfXLogShortPHD : lsn;
}

static void
refuse_record(BgvWalReader *reader, const char *message)
{
	XLogRecPtr start = record_start(reader);

	refuse(reader, start, message != NULL ? message : "the record is invalid");
	if (bgv_wal_segment_of(reader->last_page) > bgv_wal_segment_of(start))
		BGV_PRINT_TEXT(
			reader->fault.reason,
			"%s; the damage may be in the next segment, where it goes on",
			pstrdup(reader->fault.reason));
}

static BgvWalStep
decode(BgvWalReader *reader)
{
	XLogReaderState *decoder = reader->decoder;
	MemoryContext callers_memory = MemoryContextSwitchTo(TopMemoryContext);
	char *message = NULL;
	const XLogRecord *record;

	if (reader->must_begin)
	{
		XLogBeginRead(decoder, record_start(reader));

		/* Or it would trust the last page, and the timeline of that. */
		decoder->readLen = 0;
		decoder->latestPageTLI = 0;
	}
	reader->refusal = BGV_WAL_RECORD;
	record = XLogReadRecord(decoder, &message);
	MemoryContextSwitchTo(callers_memory);
	reader->must_begin = record == NULL;
	if (record != NULL)
		reader->position = decoder->EndRecPtr;
	else if (reader->refusal == BGV_WAL_MOVED)
		bgv_wal_start_at_page(reader, reader->oversized_at);
	else if (reader->refusal == BGV_WAL_RECORD)
		refuse_record(reader, message);
	return record != NULL ? BGV_WAL_RECORD : reader->refusal;
}

BgvWalStep
bgv_wal_read(BgvWalReader *reader)
{
	reader->was_interrupted = false;
	if (reader->position >= reader->limit.lsn)
		return BGV_WAL_END;
	return reader->is_seeking ? seek(reader) : decode(reader);
}
