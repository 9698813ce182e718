"""The proximal Newton method, which maximises a likelihood less the elastic net's penalty along a path of strengths."""
