// A TOSA model: two dense layers with SiLU between them, a residual, and RMS norm
func.func @mlp_block(%x: tensor<1x128x256xf16>, %up: tensor<1x1024x256xf16>,
                     %down: tensor<1x1024x256xf16>, %gain: tensor<1x1x256xf16>)
    -> tensor<1x128x256xf16> {
  %zero = "tosa.const"() <{values = dense<0.0> : tensor<1xf16>}> : () -> tensor<1xf16>
  %shift = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
  %share = "tosa.const"() <{values = dense<3.90625e-03> : tensor<1x1x1xf16>}> : () -> tensor<1x1x1xf16>
  %epsilon = "tosa.const"() <{values = dense<1.0e-04> : tensor<1x1x1xf16>}> : () -> tensor<1x1x1xf16>

  %up_t = tosa.transpose %up {perms = array<i32: 0, 2, 1>} : (tensor<1x1024x256xf16>) -> tensor<1x256x1024xf16>
  %wide = tosa.matmul %x, %up_t, %zero, %zero : (tensor<1x128x256xf16>, tensor<1x256x1024xf16>, tensor<1xf16>, tensor<1xf16>) -> tensor<1x128x1024xf16>
  %gate = tosa.sigmoid %wide : (tensor<1x128x1024xf16>) -> tensor<1x128x1024xf16>
  %silu = tosa.mul %wide, %gate, %shift : (tensor<1x128x1024xf16>, tensor<1x128x1024xf16>, tensor<1xi8>) -> tensor<1x128x1024xf16>

  %narrow = tosa.matmul %silu, %down, %zero, %zero : (tensor<1x128x1024xf16>, tensor<1x1024x256xf16>, tensor<1xf16>, tensor<1xf16>) -> tensor<1x128x256xf16>
  %y = tosa.add %narrow, %x : (tensor<1x128x256xf16>, tensor<1x128x256xf16>) -> tensor<1x128x256xf16>
  %squares = tosa.mul %y, %y, %shift : (tensor<1x128x256xf16>, tensor<1x128x256xf16>, tensor<1xi8>) -> tensor<1x128x256xf16>
  %total = tosa.reduce_sum %squares {axis = 2 : i32} : (tensor<1x128x256xf16>) -> tensor<1x128x1xf16>
  %mean = tosa.mul %total, %share, %shift : (tensor<1x128x1xf16>, tensor<1x1x1xf16>, tensor<1xi8>) -> tensor<1x128x1xf16>
  %safe = tosa.add %mean, %epsilon : (tensor<1x128x1xf16>, tensor<1x1x1xf16>) -> tensor<1x128x1xf16>
  %scale = tosa.rsqrt %safe : (tensor<1x128x1xf16>) -> tensor<1x128x1xf16>
  %normed = tosa.mul %y, %scale, %shift : (tensor<1x128x256xf16>, tensor<1x128x1xf16>, tensor<1xi8>) -> tensor<1x128x256xf16>
  %out = tosa.mul %normed, %gain, %shift : (tensor<1x128x256xf16>, tensor<1x1x256xf16>, tensor<1xi8>) -> tensor<1x128x256xf16>
  return %out : tensor<1x128x256xf16>
}
