/*
 * peers.h
 *	  Connections to the cluster's other nodes.
 */
#ifndef BGV_PEERS_H
#define BGV_PEERS_H

#include <libpq-fe.h>

#include "access/xlogdefs.h"

#include "state/row.h"
#include "text.h"

typedef enum BgvPeerState
{
	BGV_PEER_CONNECTING,
	BGV_PEER_GREETING,
	BGV_PEER_READY,
	BGV_PEER_ASKED,
	BGV_PEER_SELF,
	BGV_PEER_LEFT,
	BGV_PEER_FAILED
} BgvPeerState;

typedef struct BgvPeer
{
	BgvPeerState state;
	char name[BGV_SENTENCE_SIZE];		/* its address, until it has answered */
	char excuse[2 * BGV_SENTENCE_SIZE]; /* why it last could not help */
	int64 pages_given;

	/* From its greeting. */
	bool is_standby;
	TimeLineID timeline;
	char health[NAMEDATALEN];
	int64 open_errors;
	TimestampTz last_pass_finished;

	PGconn *connection;
	PGresult *result;
	char asked_ahead[BGV_SENTENCE_SIZE]; /* its answer is on the way, unread */
	bool wants_to_write;
	double deadline_ms;
} BgvPeer;

typedef struct BgvPeers
{
	int count;
	BgvPeer *items;
	MemoryContextCallback closer;
} BgvPeers;

extern void bgv_greeting_columns(BgvRow *row);

extern BgvPeers *bgv_peers_connect(const char *conninfo);
extern bool bgv_peers_advance(BgvPeers *peers, double wait_ms);
extern const PGresult *bgv_peer_ask(BgvPeers *peers, BgvPeer *peer, bool binary,
									const char *query);
extern void bgv_peers_await_all(BgvPeers *peers);
extern void bgv_peer_ask_ahead(BgvPeer *peer, const char *query);
extern void bgv_peer_leave(BgvPeer *peer);
extern void bgv_peer_fail(BgvPeer *peer, const char *excuse);
extern char *bgv_peers_excuses(const BgvPeers *peers);
extern double bgv_peer_deadline(void);

static inline int64
bgv_result_number(const PGresult *result, int row, int column)
{
	return strtoll(PQgetvalue(result, row, column), NULL, 10);
}

#endif
